/* Hosts, as network namespaces that only this test can reach, joined by an interface "cable". They
 * end with the test's process. */
#pragma once

#include "listed.h"

#define PES 4
#define IPV4 "ISOMEM_ADDRESS=tcp://192.0.2.1:7000"
#define IPV6 "ISOMEM_ADDRESS=tcp://[2001:db8::1]:7000"

#define HOSTS_MOST 4

extern char host_pids[HOSTS_MOST + 1][16];

#define ON(host, ...) WORDS("nsenter", "--net", "--mount", "--target", host_pids[host], __VA_ARGS__)

/* These skip the test if namespaces cannot be made. The first makes two hosts with no
 * addresses, and the second gives them 192.0.2.1 and 192.0.2.2. The third makes any number with
 * such addresses, whose cables lead to a switch. */
void hosts_make(void);
void hosts_make_with_ipv4(void);
void hosts_make_switched(int count);

/* Runs shell commands on one host, or on each, and returns the last output. They must succeed. $N
 * is 1 on the first host, 2 on the second, and so on. */
const char *host_do(int host, const char *commands);
void hosts_do(const char *commands);

/* Gives the commands for an interface with an address that leads nowhere. */
const char *dead_end(const char *name, const char *address);

void hosts_need_ipv6(void);

/* These replace the nftables rules for what arrives at one host or at each, or skip the test. */
void host_filter(int host, const char *rules);
void hosts_filter(const char *rules);

/* PEs are dealt out in turn, so a machine's numbers are not adjacent. `settings` includes the
 * address. */
struct process *hosts_start_pe(int pe, const char *scenario, const char *const *settings);
void hosts_start_job(struct process *pes[PES], const char *scenario, const char *const *settings);

/* The same for a job of any size, at the address IPV4. */
struct process *hosts_start_dealt(int pe, int npes, const char *scenario,
                                  const char *const *settings);

/* Runs the scenario "exchange", which must succeed in silence. */
void hosts_exchange(const char *const *settings);
