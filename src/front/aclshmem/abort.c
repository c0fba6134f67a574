/* Ending the job with the program's own message. */
#include "core/block.h"
#include "front/aclshmem/front.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

void aclshmem_kernel_abort(const char *format, ...)
{
    char text[ERROR_TEXT_MAX] = "";
    va_list values;
    va_start(values, format);
    if (format)
        vsnprintf(text, sizeof text, format, values);
    va_end(values);
    for (size_t end = strlen(text); end && isspace((unsigned char)text[end - 1]);)
        text[--end] = '\0';
    error_fatal(CALL, "block %d: %s", block_index(), text);
}
