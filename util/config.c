// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "util/config.h"

#include "build-config.h"

__attribute__((used)) const char uhca_config[] = "$uhcaConfig: " UHCA_CONFIGURATION " $";
