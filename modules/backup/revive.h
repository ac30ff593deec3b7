/* Checks the store that a backup has brought, and makes it fit to run. */
#pragma once

#include "modules/backup/backup.h"

/*
 * `sums` is what backup_extract gave for the same folder. `summary` is its manifest, and gains the
 * counts and the `images` of backup_restore.
 */
int backup_revive(const struct restore_spec *spec, const char *folder, const json_t *sums,
                  json_t *summary, struct error *err);
