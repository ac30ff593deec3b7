/* Finds damage in a store's file. Nothing here writes to it. */
#pragma once

#include <sqlite3.h>

#include "runtime/base/error.h"

/* A store up to this size is read in full whenever it is opened. */
#define SOUNDNESS_SMALL_BYTES (2 * 1024 * 1024)

/* Makes an error that says what is wrong into one that also says what to do. Yields -1. */
int soundness_advise(struct error *err);

/* For a store that must be there: SQLite would take a missing or empty file for a new one. */
int soundness_check_exists(const char *folder, struct error *err);
/* Takes a time that does not grow with the store. */
int soundness_check_quickly(sqlite3 *sqlite, struct error *err);
/* Every page, every index and the form of every document. */
int soundness_check_fully(sqlite3 *sqlite, struct error *err);
