/* Gives the files under any folder named "disk" the quirks of a shared file system.
 *
 * QUIRK_fchmod and so on  that call fails with this error number; "sync_folder" is a folder's fsync
 * QUIRK_INTERRUPTS        every other call of a kind is interrupted, and transfers fall short
 * QUIRK_INODES            each thread gets its own inode numbers
 * QUIRK_STALE             a thread finds "old" in place of "state" until it lists this folder
 * QUIRK_STALE_ONCE        or until any thread has opened "old" in that way
 * QUIRK_UNSHARED          and until then it finds no temporary files, as if its disk were another
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REAL(call) ((__typeof__(&call))dlsym(RTLD_NEXT, #call))
#define MAY_FAIL(name, applies, result) \
    static __thread int turn; \
    if ((applies) && fails("QUIRK_" name, &turn)) return result

static __thread int is_fresh;
static _Atomic int has_expired;

static int fails(const char *variable, int *turn) {
    const char *code = getenv(variable);
    if (code) return errno = atoi(code);
    if (getenv("QUIRK_INTERRUPTS") && (*turn ^= 1)) return errno = EINTR;
    return 0;
}

static int on_disk(const char *path) { return path && strstr(path, "disk"); }

static int is_open_on_disk(int fd) {
    char link[40], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/thread-self/fd/%d", fd);
    return syscall(SYS_readlinkat, AT_FDCWD, link, path, sizeof path - 1) > 0 && on_disk(path);
}

static int ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

static const char *as_cached(const char *path) {
    int is_stale = on_disk(path) && getenv("QUIRK_STALE") && !is_fresh && !has_expired;
    if (is_stale && getenv("QUIRK_UNSHARED") && ends_with(path, ".tmp")) return "disk/nothing";
    return is_stale && ends_with(path, "/state") ? "disk/old" : path;
}

static size_t shortened(int fd, size_t len) {
    return getenv("QUIRK_INTERRUPTS") && is_open_on_disk(fd) ? (len + 1) / 2 : len;
}

DIR *opendir(const char *path) {
    MAY_FAIL("opendir", on_disk(path), NULL);
    is_fresh |= getenv("QUIRK_STALE") && ends_with(path, getenv("QUIRK_STALE"));
    return REAL(opendir)(path);
}

int open64(const char *path, int flags, ...) {
    MAY_FAIL("open", on_disk(path), -1);
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    const char *found = as_cached(path);
    if (found != path && getenv("QUIRK_STALE_ONCE")) has_expired = 1;
    return REAL(open64)(found, flags, mode);
}

int statx(int fd, const char *path, int flags, unsigned mask, struct statx *found) {
    int applies = on_disk(path) || is_open_on_disk(fd);
    /* std's first call must work, or it takes the kernel to lack statx. */
    static __thread int calls;
    MAY_FAIL("statx", applies && calls++, -1);
    int status = REAL(statx)(fd, as_cached(path), flags, mask, found);
    if (!status && applies && getenv("QUIRK_INODES")) found->stx_ino += (__u64)gettid() << 32;
    return status;
}

int fcntl(int fd, int command, ...) {
    MAY_FAIL("lock", (command == F_OFD_SETLK || command == F_OFD_GETLK) && is_open_on_disk(fd), -1);
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    return REAL(fcntl)(fd, command, argument);
}

ssize_t readlink(const char *path, char *target, size_t len) {
    MAY_FAIL("readlink", on_disk(path), -1);
    return REAL(readlink)(path, target, len);
}

ssize_t pwrite64(int fd, const void *bytes, size_t len, off64_t offset) {
    MAY_FAIL("pwrite", is_open_on_disk(fd), -1);
    return REAL(pwrite64)(fd, bytes, shortened(fd, len), offset);
}

ssize_t pread64(int fd, void *bytes, size_t len, off64_t offset) {
    MAY_FAIL("pread", is_open_on_disk(fd), -1);
    return REAL(pread64)(fd, bytes, shortened(fd, len), offset);
}

int fchmod(int fd, mode_t mode) {
    MAY_FAIL("fchmod", is_open_on_disk(fd), -1);
    return REAL(fchmod)(fd, mode);
}

int fdatasync(int fd) {
    MAY_FAIL("fdatasync", is_open_on_disk(fd), -1);
    return REAL(fdatasync)(fd);
}

int fsync(int fd) {
    struct stat found;
    if (!fstat(fd, &found) && S_ISDIR(found.st_mode)) {
        MAY_FAIL("sync_folder", is_open_on_disk(fd), -1);
    } else {
        MAY_FAIL("fsync", is_open_on_disk(fd), -1);
    }
    return REAL(fsync)(fd);
}

/* As in Linux, the descriptor is gone even if the call fails. */
int close(int fd) {
    int applies = is_open_on_disk(fd), status = REAL(close)(fd);
    MAY_FAIL("close", applies, -1);
    return status;
}

int rename(const char *from, const char *to) {
    MAY_FAIL("rename", on_disk(to), -1);
    return REAL(rename)(from, to);
}

int unlink(const char *path) {
    MAY_FAIL("unlink", on_disk(path), -1);
    return REAL(unlink)(path);
}
