/*
 * Files beside the store that hold room for it, so that on a full disk jobs can still end and the
 * owner can still remove things. They are given up one at a time: each frees an inode as well as
 * bytes, and whatever filled the disk gets no more than what is left of one. Every call blocks.
 */
#pragma once

#include <stdbool.h>

#define RESERVE_PIECES 16
#define RESERVE_PIECE_BYTES (512 << 10)

/* Adds the missing pieces, for as long as the disk is not full. True if none is missing. */
bool reserve_fill(const char *store_folder);
/* False if there is no piece left to give up. */
bool reserve_spend(const char *store_folder);
/* Gives up as many as a node needs to start, which is none unless the disk is full. */
void reserve_spend_on_start(const char *store_folder);
