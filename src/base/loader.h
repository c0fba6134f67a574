/* dlopen() holds the dynamic loader's lock while a constructor runs. If that constructor waits for
 * a thread that needs the loader, neither goes on. */
#pragma once

/* Returns once the loader is free. A long wait is reported like any other. This starts a
 * thread, so it is for the steps of init. */
void loader_await(void);
