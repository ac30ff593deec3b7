/*
 * The port that peers dial. Until a carrier has proved a key and sent a greeting that the key is
 * good for, it reaches nothing but this file, and it has little time and room.
 */
#pragma once

#include "runtime/base/map.h"
#include "runtime/module/node.h"

#define DOOR_MAX_VISITORS 256

struct door;

/* Borrows `links`, a map from a peer's id to struct link. */
struct door *door_new(struct node *node, const struct map *links);
void door_free(struct door *door);
bool door_is_open(const struct door *door);
