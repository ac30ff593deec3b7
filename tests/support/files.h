#pragma once

#include <stdbool.h>

/* Writes FOLDER/NAME, and makes the folders that lead to it. */
void put_file(const char *folder, const char *name, const char *text);
/* A dangling link counts. */
bool has_file(const char *folder, const char *name);
