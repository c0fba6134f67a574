/* copy_streaming() for many short pieces, which share one fence. */
#pragma once

#include "base/copy.h"

void copy_streaming_piece(void *dest, const void *source, size_t bytes);

/* Streaming stores are not ordered by the release that announces them, so this comes in between. */
void copy_streaming_end(void);
