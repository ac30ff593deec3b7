#include "modules/backup/format.h"

#include <string.h>

#include "modules/backup/tar_writer.h"
#include "runtime/base/text.h"

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

bool backup_name_is_valid(const char *name)
{
    return name && *name && *name != '.' && !name[strspn(name, NAME_BYTES)] &&
           strlen(name) <= TAR_NAME_MAX_BYTES;
}

static bool lies_in(const char *path, const char *folder)
{
    return text_starts_with(path, folder) && backup_name_is_valid(path + strlen(folder));
}

bool backup_path_is_valid(const char *path)
{
    return text_equal(path, BACKUP_CONFIG) || text_equal(path, BACKUP_NODE) ||
           text_equal(path, BACKUP_STORE) || lies_in(path, BACKUP_CERTS) ||
           lies_in(path, BACKUP_TABLES);
}
