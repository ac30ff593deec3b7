/*
 * A backup is a tar archive of regular files: the manifest, a root's files under their own paths,
 * and last the digest of each, as sha256sum lists them. docs/operations.md describes it.
 */
#pragma once

#include "runtime/store/database.h"

#define BACKUP_FORMAT 1
#define BACKUP_MAX_TABLES 1000000
#define BACKUP_MAX_FILES (BACKUP_MAX_TABLES + 1000)

#define BACKUP_MANIFEST "sotto-backup.json"
#define BACKUP_CONFIG "etc/sotto.yaml"
#define BACKUP_NODE "var/node.json"
#define BACKUP_CERTS "var/certs/"
#define BACKUP_STORE "var/store/" DATABASE_FILE
#define BACKUP_TABLES "var/storage/data/"
#define BACKUP_SUMS "SHA256SUMS"

/* Whether a file of this name may lie in BACKUP_CERTS or BACKUP_TABLES. False for NULL. */
bool backup_name_is_valid(const char *name);
/* Whether a backup may hold this path between its manifest and its digests. */
bool backup_path_is_valid(const char *path);
