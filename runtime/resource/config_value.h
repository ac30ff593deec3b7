/*
 * The owner's config store: texts by key, for apps' templates. A document's id is the key, and its
 * body is { sealed, bytes, set_ms }. Only the main process has the key that opens one.
 */
#pragma once

#include "runtime/module/node.h"

#define CONFIG_KEY_MAX_LENGTH 253
#define CONFIG_VALUE_MAX_BYTES (256 * 1024)
#define CONFIG_KEYS_MAX 4096
#define CONFIG_STORE_MAX_BYTES (4 * 1024 * 1024) /* of all the values together */

/* Always set, and never stored: base64 of the domain's public key as PEM. */
#define CONFIG_PUBLIC_KEY "domain-public-key"

/* The rule for keys, and for the names of templates. It is safe as the name of a file. */
int config_key_check(const char *what, const char *key, struct error *err);

/* Adds to `values` those of `keys`, an array, that are set and that it lacks. */
int config_values_read(const struct node *node, const json_t *keys, json_t *values,
                       struct error *err);
/* Adds to `txn` the setting of `values`, which maps checked keys to texts, if they fit. */
int config_values_write(const struct node *node, const json_t *values, struct txn *txn,
                        struct error *err);
