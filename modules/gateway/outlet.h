/* A listener of the owner's that leads to one of our own services, as struct mesh_service has it.
 */
#pragma once

#include "modules/gateway/mesh.h"

struct outlet *outlet_open(struct mesh_service *service, const json_t *description,
                           const char *name, int fd);
/* The port is free at once. Requests that have begun are still answered. */
void outlet_close(struct outlet *outlet);
void outlets_release(struct meshes *meshes);
