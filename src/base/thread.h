/* Starting threads, and waiting with a deadline. */
#ifndef TC_BASE_THREAD_H
#define TC_BASE_THREAD_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* The thread takes no signals, which are the host program's. `name` has at most 15 bytes. */
tiercel_status tc_thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                               void *argument, tiercel_error *error);

/* For a lock that is held for less time than falling asleep takes, and that crowds come for. */
void tc_lock_eagerly(pthread_mutex_t *lock);

/* How many the process may run on. */
int32_t tc_usable_cores(void);

/* For tc_cond_wait_until, whose deadline is on tc_now's clock. */
void tc_cond_init(pthread_cond_t *cond);

/* Gives false once the deadline has passed. Callers loop, since waking may be spurious. */
bool tc_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, double deadline);

#endif
