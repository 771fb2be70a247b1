"""Machine code and profiles as binutils and perf print them."""
