/* A library's array, which the loader copies into the executable that uses it. */
long table[1 << 16] = {[1 << 15] = 7};
