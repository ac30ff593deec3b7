#include "runtime/store/reserve.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "runtime/base/alloc.h"
#include "runtime/base/disk.h"

/* SQLite's log and its index, and the socket for commands. */
#define START_INODES 3

static char *piece_path(const char *store_folder, int number)
{
    return xasprintf("%s/reserve.%d", store_folder, number);
}

static bool make_piece(const char *path)
{
    AUTO(fd_release) int fd = open(path, O_CREAT | O_WRONLY | O_CLOEXEC, 0600);

    if (fd >= 0 && posix_fallocate(fd, 0, RESERVE_PIECE_BYTES) == 0)
        return true;
    unlink(path);
    return false;
}

bool reserve_fill(const char *store_folder)
{
    for (int number = 0; number < RESERVE_PIECES; number++) {
        AUTO(memory_release) char *path = piece_path(store_folder, number);
        struct stat status;

        if ((stat(path, &status) < 0 || status.st_size < RESERVE_PIECE_BYTES) &&
            (disk_is_full(disk_room_at(store_folder)) || !make_piece(path)))
            return false;
    }
    return true;
}

bool reserve_spend(const char *store_folder)
{
    for (int number = RESERVE_PIECES - 1; number >= 0; number--) {
        AUTO(memory_release) char *path = piece_path(store_folder, number);

        if (unlink(path) == 0)
            return true;
    }
    return false;
}

void reserve_spend_on_start(const char *store_folder)
{
    struct disk_room room = disk_room_at(store_folder);

    while ((room.bytes < RESERVE_PIECE_BYTES / 2 || room.inodes < START_INODES) &&
           reserve_spend(store_folder))
        room = disk_room_at(store_folder);
}
