"""This package reads ELF files, disassembles machine code, and says what its instructions do."""
