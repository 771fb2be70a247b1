"""Machine code: ELF files, disassembly, and what instructions do."""
