/*
 * Has runc or crun start the programs of a pod. The keeper makes the pod as always, but stays
 * outside its view, where the runtime's own files are. Each of its children then stands in for a
 * container: it passes on a stop, and ends as the container does.
 */
#pragma once

#include "supervisor/sandbox/level.h"

/* In the warden: the path of runc, or else crun, by the node's PATH. The caller frees it. */
int oci_runtime_find(char **out, struct error *err);

/* In the keeper, once the view is built. */
int oci_runtime_prepare(struct error *err);
/* As a level's `admit`. Only the process that is to become the runtime returns with success. */
int oci_runtime_admit(const struct cell *cell, const struct entrant *entrant, struct error *err);
