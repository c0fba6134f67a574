/* The allocator against a map of which block owns each grain. */
#include "memory/allocator.h"

#include "listed.h"

#define GRAINS 1024
#define BYTES (GRAINS * ALLOCATOR_GRAIN)
#define BLOCKS 64

static struct allocator allocator;
static struct extent *owners[GRAINS], *blocks[BLOCKS];

static size_t grains_of(size_t bytes) { return size_divide_up(bytes, ALLOCATOR_GRAIN); }

static size_t model_free_run(size_t first)
{
    size_t end = first;
    while (end < GRAINS && !owners[end])
        end++;
    return end - first;
}

static bool model_has_room(size_t bytes, size_t alignment)
{
    for (size_t first = 0; first < GRAINS; first += alignment / ALLOCATOR_GRAIN)
        if (model_free_run(first) >= grains_of(bytes))
            return true;
    return false;
}

static void model_change(const struct extent *block, struct extent *from, struct extent *to)
{
    assert_true(block->offset + block->asked <= BYTES);
    for (size_t i = 0; i < grains_of(block->asked); i++) {
        assert_ptr_equal(owners[block->offset / ALLOCATOR_GRAIN + i], from);
        owners[block->offset / ALLOCATOR_GRAIN + i] = to;
    }
}

static void model_compare(void)
{
    size_t free_grains = 0, largest = 0;
    for (size_t grain = 0, run = 0; grain < GRAINS; grain++) {
        run = owners[grain] ? 0 : run + 1;
        free_grains += !owners[grain];
        largest = size_max(largest, run);
    }
    assert_int_equal(allocator.free_bytes, free_grains * ALLOCATOR_GRAIN);
    assert_int_equal(allocator_largest_free(&allocator), largest * ALLOCATOR_GRAIN);
    size_t offset = draw(BYTES);
    assert_ptr_equal(allocator_find(&allocator, offset), owners[offset / ALLOCATOR_GRAIN]);
}

static void step(struct extent **block)
{
    size_t bytes = 1 + draw(draw(8) ? BYTES / 32 : BYTES / 2);
    if (!*block) {
        size_t alignment = ALLOCATOR_GRAIN << (draw(4) ? 0 : draw(9));
        *block = allocator_take(&allocator, bytes, alignment);
        assert_int_equal(*block != NULL, model_has_room(bytes, alignment));
        assert_true(!*block || ((*block)->asked == bytes && (*block)->offset % alignment == 0));
    } else if (draw(3)) {
        model_change(*block, *block, NULL);
        allocator_give(&allocator, *block);
        *block = NULL;
    } else {
        size_t offset = (*block)->offset, before = (*block)->asked;
        model_change(*block, *block, NULL);
        bool fits = model_free_run(offset / ALLOCATOR_GRAIN) >= grains_of(bytes);
        assert_int_equal(allocator_resize(&allocator, *block, bytes), fits);
        assert_true((*block)->offset == offset && (*block)->asked == (fits ? bytes : before));
    }
    if (*block)
        model_change(*block, NULL, *block);
}

LISTED_TEST(blocks_never_overlap_and_only_what_cannot_fit_is_refused)
{
    allocator_init(&allocator, BYTES);
    for (int round = 0; round < 20000; round++) {
        step(&blocks[draw(BLOCKS)]);
        model_compare();
    }
    for (int i = 0; i < BLOCKS; i++)
        if (blocks[i])
            allocator_give(&allocator, blocks[i]);
    assert_non_null(allocator_take(&allocator, BYTES, ALLOCATOR_GRAIN));
    allocator_destroy(&allocator);
}

LISTED_TEST(sizes_near_the_end_of_the_range_do_not_wrap)
{
    allocator_init(&allocator, BYTES);
    assert_null(allocator_take(&allocator, SIZE_MAX, ALLOCATOR_GRAIN));
    struct extent *block = allocator_take(&allocator, 1, ALLOCATOR_GRAIN);
    assert_null(allocator_take(&allocator, 1, SIZE_MAX / 2 + 1));
    assert_false(allocator_resize(&allocator, block, SIZE_MAX));
    assert_null(allocator_find(&allocator, SIZE_MAX));
    allocator_destroy(&allocator);
}
