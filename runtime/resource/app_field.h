/*
 * What the parsers of an app add to fields.h. A Kuscia client sends every member, so here an empty
 * or zero one counts as left out.
 */
#pragma once

#include "runtime/resource/fields.h"

/* Unset, "", 0 or [], or an object of nothing else. */
bool app_field_is_blank(const json_t *value);
/* Whether it is 1 to `max_length` of ASCII letters, digits and `marks`. */
bool app_text_is_of(const char *text, const char *marks, size_t max_length);

typedef int app_object_fn(const json_t *from, json_t *to, struct error *err);

/* `parse` is called even if the member is unset. */
int app_field_object(const json_t *from, json_t *to, const char *key, app_object_fn *parse,
                     struct error *err);
/* As field_array, but a blank one sets nothing. */
int app_field_list(const json_t *from, json_t *to, const char *key, size_t max,
                   field_item_fn *parse, struct error *err);
/* One of `choices`, which end in NULL. A blank one is stored as the first. */
int app_field_choice(const json_t *from, json_t *to, const char *key, const char *const *choices,
                     struct error *err);
/* A whole number, which may be quoted. A blank one is stored as `fallback`. */
int app_field_count(const json_t *from, json_t *to, const char *key, int64_t max, int64_t fallback,
                    struct error *err);

/* An argument: unlike most text, it may be empty. */
int app_field_word(const json_t *item, json_t **out, struct error *err);
/* The member `command`. One that is left out is stored empty. */
int app_field_command(const json_t *from, json_t *to, struct error *err);
