/* A library that starts before the program's constructors, as libstdc++ does. */
#pragma once

/* The program defines this, and the library's constructor calls it. */
void program_start_early(void);

/* Registers a child's fork handler in the library's name. */
void early_on_fork(void (*in_child)(void));
