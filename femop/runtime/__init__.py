"""What every layer needs from the machine: compilation, threads, memory, files, arrays."""
