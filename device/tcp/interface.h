/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The port's state, which follows the interface that has our address. */
#ifndef UHCA_DEVICE_TCP_INTERFACE_H
#define UHCA_DEVICE_TCP_INTERFACE_H

#include "device/device.h"

extern const struct device_part interface_part;

/* Always true without a network. */
bool interface_is_up(void);

#endif
