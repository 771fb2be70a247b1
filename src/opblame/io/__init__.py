"""Opening, unpacking and safe writing of files, and the limits on their size."""
