/*
 * What a node tells its warden, once. None of it is secret:
 *
 *   level, chosen   the level to use, if any; and whether it was the config that asked for it
 *   require         the lowest level that will do
 *   runtime         "sotto" or "runc"
 *   system          the host's paths that every host app reads; some may not exist
 *   readable, writable   those that the config adds
 *   hidden          the real paths of what no pod may see
 *   stage, work     two folders of the node: any that no pod is shown, and the one of the homes
 *   log_max_bytes, max_processes, oom_score
 */
#pragma once

#include "supervisor/sandbox/sandbox.h"

/* Refuses settings that name a missing path, or one that no pod may see. */
int charter_new(const struct sandbox_spec *spec, json_t **out, struct error *err);
/* Whether `path` is, or lies within, one of the host's paths that host apps see. */
bool charter_shows(const json_t *charter, const char *path);

/* What follows `folder` in `path`: "" or "/...". NULL if it lies elsewhere. */
const char *path_within(const char *path, const char *folder);
