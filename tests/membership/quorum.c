/* The rules that decide which PEs go on. */
#include "listed.h"

#include "membership/quorum.h"

#define PES_MOST 12

static bool holds(const enum vote_state *votes, int npes)
{
    return quorum_holds(votes, npes, &(int){0}, &(int){0});
}

/* Each group knows of some of the ends, and no PE is in both. */
LISTED_TEST(two_groups_never_both_hold)
{
    int one_held = 0;
    for (int round = 0; round < 200000; round++) {
        enum vote_state votes[2][PES_MOST];
        int npes = 1 + (int)draw(PES_MOST);
        for (int pe = 0; pe < npes; pe++) {
            uint64_t place = draw(4);
            for (uint64_t group = 0; group < 2; group++)
                votes[group][pe] = place == group          ? VOTE_PRESENT
                                   : place == 2 && draw(2) ? VOTE_ENDED
                                                           : VOTE_ABSENT;
        }
        assert_false(holds(votes[0], npes) && holds(votes[1], npes));
        one_held += holds(votes[0], npes);
    }
    assert_true(one_held > 10000);
}

LISTED_TEST(one_side_of_a_clean_cut_holds)
{
    for (int round = 0; round < 20000; round++) {
        enum vote_state votes[2][PES_MOST];
        int npes = 1 + (int)draw(PES_MOST), alive = 0;
        for (int pe = 0; pe < npes; pe++) {
            uint64_t place = draw(3);
            alive += place < 2;
            for (uint64_t group = 0; group < 2; group++)
                votes[group][pe] = place == group ? VOTE_PRESENT
                                   : place == 2   ? VOTE_ENDED
                                                  : VOTE_ABSENT;
        }
        assert_int_equal(holds(votes[0], npes) + holds(votes[1], npes), alive > 0);
    }
}

LISTED_TEST(a_tie_goes_to_the_lowest_pe_that_has_not_ended)
{
    assert_true(holds((enum vote_state[]){VOTE_ENDED, VOTE_PRESENT, VOTE_ABSENT}, 3));
    assert_false(holds((enum vote_state[]){VOTE_ENDED, VOTE_ABSENT, VOTE_PRESENT}, 3));
}

LISTED_TEST(no_rift_is_left_and_only_machines_at_one_go)
{
    for (int round = 0; round < 20000; round++) {
        enum vote_state votes[PES_MOST];
        struct rift rifts[6];
        int machines[PES_MOST], npes = 2 + (int)draw(PES_MOST - 1), present = 0;
        bool has_rift[PES_MOST] = {false};
        size_t count = draw(6);
        for (int pe = 0; pe < npes; pe++) {
            machines[pe] = pe && draw(2) ? machines[draw((uint64_t)pe)] : pe;
            votes[pe] = VOTE_PRESENT;
        }
        for (size_t i = 0; i < count; i++) {
            rifts[i] = (struct rift){(int)draw((uint64_t)npes), (int)draw((uint64_t)npes)};
            has_rift[machines[rifts[i].pe]] = has_rift[machines[rifts[i].other]] = true;
        }
        quorum_close_rifts(votes, npes, machines, rifts, count);
        for (size_t i = 0; i < count; i++)
            assert_true(machines[rifts[i].pe] == machines[rifts[i].other] ||
                        votes[rifts[i].pe] != VOTE_PRESENT ||
                        votes[rifts[i].other] != VOTE_PRESENT);
        for (int pe = 0; pe < npes; pe++) {
            assert_true(votes[pe] == VOTE_PRESENT || has_rift[machines[pe]]);
            present += votes[pe] == VOTE_PRESENT;
        }
        assert_true(present > 0);
    }
}

LISTED_TEST(the_machine_that_reaches_fewest_goes)
{
    enum vote_state votes[] = {VOTE_PRESENT, VOTE_PRESENT, VOTE_PRESENT, VOTE_PRESENT};
    quorum_close_rifts(votes, 4, (int[]){0, 0, 2, 3}, (struct rift[]){{0, 2}, {1, 2}, {3, 1}}, 3);
    assert_memory_equal(votes,
                        ((enum vote_state[]){VOTE_ABSENT, VOTE_ABSENT, VOTE_PRESENT, VOTE_PRESENT}),
                        sizeof votes);
}
