/* A library whose destructor takes its time, as one that writes a profile does. */
#include <stdio.h>
#include <unistd.h>

__attribute__((destructor)) static void write_results(void)
{
    usleep(1300000);
    printf("[results]");
}
