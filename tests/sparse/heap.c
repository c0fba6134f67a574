/* One heap by itself: its pages, its hooks, and its contents while the pager's thread works. */
#include "memory/heap.h"
#include "../sandbox/filter.h"
#include "base/clock.h"

#define HEAP_BYTES (256 * MIB)

static struct segment segment;
static struct heap heap;

static void open_heap(struct segment_hooks hooks)
{
    int memfd = memfd_open("test", HEAP_BYTES);
    segment = (struct segment){.hooks = hooks};
    assert_int_equal(window_reserve(&segment.window, 1, HEAP_BYTES, HEAP_BYTES, 0), 0);
    assert_int_equal(window_map(&segment.window, 0, memfd, HEAP_BYTES), 0);
    segment.range = (struct range){(uintptr_t)segment.window.start, HEAP_BYTES};
    heap_init(&heap, &segment, memfd, 1);
}

static void close_heap(void)
{
    heap_destroy(&heap);
    window_release(&segment.window);
}

static char *allocate(size_t bytes, long hints)
{
    return heap_allocate(&heap, &(struct heap_request){bytes, .hints = hints});
}

LISTED_TEST(discarding_a_pinned_block_only_zeroes_it)
{
    open_heap((struct segment_hooks){0});
    char *block = allocate(HUGE_PAGE, HEAP_PINNED);
    assert_int_equal(heap_usage(&heap).committed, HUGE_PAGE);
    memset(block, 1, HUGE_PAGE);
    assert_int_equal(heap_discard(&heap, block, MIB), 0);
    assert_int_equal(heap_usage(&heap).committed, HUGE_PAGE);
    assert_true(!block[0] && !block[MIB - 1] && block[MIB]);
    close_heap();
}

static char calls[256];

static void note_commit(void *user, size_t offset, size_t bytes, bool sparse)
{
    sprintf(strchr(user, '\0'), "+%zu:%zu%s ", offset / MIB, bytes / MIB, sparse ? "s" : "");
}

/* Also notes the first byte, which shows whether the pages are still there. */
static void note_release(void *user, size_t offset, size_t bytes)
{
    sprintf(strchr(user, '\0'), "-%zu:%zu%c ", offset / MIB, bytes / MIB, heap.start[offset]);
}

static void note_discard(void *user, size_t offset, size_t bytes)
{
    sprintf(strchr(user, '\0'), "=%zu:%zu%c ", offset / MIB, bytes / MIB, heap.start[offset]);
}

LISTED_TEST(hooks_follow_blocks_and_come_before_pages_go)
{
    open_heap((struct segment_hooks){note_commit, note_release, note_discard, calls});
    char *sparse = memset(allocate(4 * MIB, HEAP_SPARSE), 'a', 4 * MIB);
    char *dense = memset(allocate(2 * MIB, 0), 'b', 2 * MIB);
    heap_resize(&heap, dense, 3 * MIB);
    heap_resize(&heap, sparse, 3 * MIB);
    assert_int_equal(heap_discard(&heap, dense + MIB, MIB), 0);
    heap_free(&heap, heap_resize(&heap, sparse, 8 * MIB));
    assert_string_equal(calls, "+0:4s +4:2 +6:1 -3:1a =5:1b +7:8s -0:3a -7:8a ");
    close_heap();
}

/* The model keeps one byte of each page-sized step of a block, or -1 where any value is right. */
#define STEP (4 * KIB)
#define BLOCK_MOST (40 * MIB)

struct model_block {
    char *start;
    size_t steps;
    short values[BLOCK_MOST / STEP];
};

static void model_set(struct model_block *block, size_t first, size_t end, short value)
{
    for (size_t i = first; i < end; i++)
        block->values[i] = value;
}

/* Reading creates pages, so most of a block is left unread. */
static void model_check(const struct model_block *block)
{
    for (size_t i = draw(64); i < block->steps; i += 1 + draw(64))
        if (block->values[i] >= 0)
            assert_int_equal(block->start[i * STEP], block->values[i]);
}

static void model_step(struct model_block *block)
{
    size_t steps = 1 + (draw(BLOCK_MOST / STEP) >> draw(3) * 4);
    if (!block->start) {
        struct heap_request request = {steps * STEP, .hints = draw(4) ? 0 : HEAP_SPARSE,
                                       .zeroed = draw(2)};
        block->start = heap_allocate(&heap, &request);
        block->steps = block->start ? steps : 0;
        model_set(block, 0, steps, request.zeroed || request.hints ? 0 : -1);
        return;
    }
    size_t first = draw(block->steps), end = first + 1 + draw(size_min(block->steps - first, 2000));
    short value = (short)(1 + draw(100));
    char *moved;
    switch (draw(6)) {
    case 0:
        heap_free(&heap, block->start);
        block->start = NULL;
        block->steps = 0;
        break;
    case 1:
        if (!(moved = heap_resize(&heap, block->start, steps * STEP)))
            break;
        model_set(block, block->steps, steps, -1);
        block->start = moved;
        block->steps = steps;
        break;
    case 2:
        assert_false(heap_discard(&heap, block->start + first * STEP, (end - first) * STEP));
        model_set(block, first, end, 0);
        break;
    default:
        for (size_t i = first; i < end; i++)
            block->start[i * STEP] = (char)value;
        model_set(block, first, end, value);
    }
}

static void run_model(int steps)
{
    static struct model_block blocks[5];
    memset(blocks, 0, sizeof blocks);
    for (int step = 0; step < steps; step++) {
        struct model_block *block = &blocks[draw(COUNT_OF(blocks))];
        model_step(block);
        model_check(block);
    }
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        model_check(&blocks[i]);
        if (blocks[i].start)
            heap_free(&heap, blocks[i].start);
    }
    for (size_t i = 0; i < HEAP_BYTES / HUGE_PAGE; i++)
        assert_int_equal(heap.pager.frames[i].sparse_blocks, 0);
}

LISTED_TEST(contents_follow_a_model)
{
    open_heap((struct segment_hooks){0});
    run_model(400);
    close_heap();
}

SCENARIO(model_without_holes)
{
    refuse_holes();
    open_heap((struct segment_hooks){0});
    run_model(200);
    close_heap();
}

LISTED_TEST(contents_follow_a_model_where_the_kernel_knows_no_holes)
{
    SKIP_WITHOUT_FILTERS();
    assert_clean(process_run(WORDS(self_path(), "model_without_holes"), NULL));
}

LISTED_TEST(contents_follow_a_model_after_the_program_closed_the_memfd)
{
    open_heap((struct segment_hooks){0});
    close(heap.pager.memfd.descriptor);
    memset(allocate(MIB, 0), 1, MIB / 2);
    assert_true(heap_usage(&heap).committed >= MIB / 2);
    run_model(150);
    close_heap();
}
