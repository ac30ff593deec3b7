/* The config.json by which an OCI runtime starts one program of a pod. */
#pragma once

#include "runtime/base/json.h"
#include "supervisor/process.h"

/*
 * `root` is the pod's view, with all its mounts. The container gets user, mount and cgroup
 * namespaces of its own, and shares the runtime's others, which are the pod's. Its one user is
 * root, without capabilities, since runc insists that there be a root.
 */
json_t *oci_config_new(const char *root, const struct process_spec *process);
