// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "device/tcp/proof.h"

#include <dlfcn.h>
#include <errno.h>
#include <sodium.h>

#include "device/identity.h"
#include "util/log.h"

static_assert(crypto_auth_BYTES == WIRE_TOKEN_BYTES && crypto_auth_KEYBYTES == UHCA_KEY_BYTES,
	      "sizes of HMAC-SHA-512-256");

static struct {
	typeof(sodium_init) *sodium_init;
	typeof(randombytes_buf) *randombytes_buf;
	typeof(crypto_auth) *crypto_auth;
	typeof(crypto_auth_verify) *crypto_auth_verify;
} sodium;

#define FIND(library, name) (sodium.name = dlsym(library, #name))

int proof_load(void)
{
	void *library = dlopen(SODIUM_SONAME, RTLD_LAZY | RTLD_LOCAL);

	if (library && FIND(library, sodium_init) && FIND(library, randombytes_buf) &&
	    FIND(library, crypto_auth) && FIND(library, crypto_auth_verify) &&
	    sodium.sodium_init() >= 0)
		return 0;
	uhca_error("a network needs libsodium: %s", dlerror() ?: "it does not start");
	return ELIBACC;
}

void proof_random(void *bytes, size_t size)
{
	sodium.randombytes_buf(bytes, size);
}

void proof_sign(const struct wire_handshake *handshake, struct wire_step *step)
{
	const uint8_t *start = (const uint8_t *)handshake;

	sodium.crypto_auth(step->token, start, step->token - start, identity_network()->key);
}

bool proof_holds(const struct wire_handshake *handshake, const struct wire_step *step)
{
	const uint8_t *start = (const uint8_t *)handshake;

	return !sodium.crypto_auth_verify(step->token, start, step->token - start,
					  identity_network()->key);
}
