/* Well-formed inputs are accepted, and damaged ones do no harm. */
#include "fuzz.h"

#include <stdlib.h>

int main(void)
{
    unsigned seed = 1;
    long rejected = 0;
    for (int round = 0; round < ROUNDS; round++) {
        uint8_t input[FUZZ_INPUT_MAX];
        size_t size = fuzz_example(input, &seed);
        fuzz_accepted = fuzz_rejected = 0;
        LLVMFuzzerTestOneInput(input, size);
        CHECK(fuzz_accepted && !fuzz_rejected);
        for (int changes = 1 + rand_r(&seed) % 4; changes--;)
            input[(size_t)rand_r(&seed) % size] =
                (uint8_t)(rand_r(&seed) % 3 ? rand_r(&seed) : 0xff);
        LLVMFuzzerTestOneInput(input, rand_r(&seed) % 8 ? size : (size_t)rand_r(&seed) % size);
        rejected += fuzz_rejected > 0;
    }
    CHECK(rejected > ROUNDS / 20);
    return 0;
}
