/* The owner's config store: texts by key, which are kept encrypted, for apps' templates. */
#pragma once

#include "runtime/module/node.h"

#define CONFIG_KEY_MAX_LENGTH 253

/* The rule for keys, and for the names of templates. It is safe as the name of a file. */
int config_key_check(const char *what, const char *key, struct error *err);

/* Adds to `values` those of `keys`, an array, that are set and that it lacks. Main process only. */
int config_values_read(const struct node *node, const json_t *keys, json_t *values,
                       struct error *err);
