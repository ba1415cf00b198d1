"""What the compiled executor needs: a trace of an update, the compiler and its process, a cache, a clock."""
