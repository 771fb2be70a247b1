"""What a profiler saw on the threads of a host and on the streams of its devices, whatever its file."""
