/* Each mistake must fail to compile. */
#include <aclshmem.h>

#ifdef MIXED_TYPES
typedef float source_type;
#else
typedef int source_type;
#endif

#ifdef FLOAT_ATOMIC
typedef float word_type;
#else
typedef int word_type;
#endif

void kernel(int *dst, const source_type *src, word_type *word)
{
    aclshmemx_sdma_put_nbi(dst, src, 0, 64, 1, 0, EVENT_ID0);
    aclshmemx_udma_atomic_add(word, 1, 0);
}
