/* One recursive lock guards the tables and pools of device and staging. Unlike the job lock it is
 * taken at every thread level, since any thread may call gpumpi.h. Never take the job lock under
 * it, and let go of it to pin, map, unmap or load. Those may also pause the job lock: see
 * job_pause.
 */
#ifndef GPUMPI_DEVICE_LOCK_H
#define GPUMPI_DEVICE_LOCK_H

#include <pthread.h>

extern pthread_mutex_t device_mutex;

static inline void device_lock(void)
{
    pthread_mutex_lock(&device_mutex);
}

static inline void device_unlock(void)
{
    pthread_mutex_unlock(&device_mutex);
}

#endif
