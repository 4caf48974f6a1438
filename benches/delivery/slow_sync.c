/* Loaded with LD_PRELOAD: every sync takes 5 ms longer, as on a network disk. */
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int fd) {
    usleep(5000);
    return syscall(SYS_fsync, fd);
}

int fdatasync(int fd) {
    usleep(5000);
    return syscall(SYS_fdatasync, fd);
}
