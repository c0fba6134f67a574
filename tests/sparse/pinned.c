/* A block that a device holds must keep its pages. */
#include "listed.h"
#include "memory/heap.h"
#include "memory/segment.h"

#include <string.h>

LISTED_TEST(discarding_a_pinned_block_only_zeroes_it)
{
    struct window window;
    struct heap heap;
    int segment = segment_create("test", HUGE_PAGE);
    assert_int_equal(window_reserve(&window, 1, HUGE_PAGE, HUGE_PAGE), 0);
    assert_int_equal(window_map(&window, 0, segment, HUGE_PAGE), 0);
    heap_init(&heap, window.start, HUGE_PAGE, segment, 1);

    char *block = heap_allocate(&heap, &(struct heap_request){HUGE_PAGE, .hints = HEAP_PINNED});
    memset(block, 1, HUGE_PAGE);
    assert_int_equal(heap_discard(&heap, block, MIB), 0);
    assert_int_equal(heap_usage(&heap).committed, HUGE_PAGE);
    assert_true(!block[0] && !block[MIB - 1] && block[MIB]);

    heap_destroy(&heap);
    window_release(&window);
}
