/* Reads a backup, which is not to be trusted, into a folder. */
#pragma once

#include "modules/backup/backup.h"

/*
 * `folder` is new, and after a failure the caller removes it. On success every file has been found
 * whole, and is on disk. `*out_sums` maps each path to its digest in hexadecimal.
 */
int backup_extract(const struct restore_spec *spec, const char *folder, json_t **out_manifest,
                   json_t **out_sums, struct error *err);
