"""Prints signatures.json. Needs eth-account."""
import json

from eth_account import Account
from eth_account.messages import encode_defunct

messages = ["", "hello", "Log in to harness as an operator.\n\nNonce: 00ff\nExpires: 1", "héllo ✓", "x" * 1000]
signatures = []
for number, message in enumerate(messages, 1):
    account = Account.from_key(bytes([number]) * 32)
    signed = account.sign_message(encode_defunct(text=message))
    signatures.append({"address": account.address, "message": message, "signature": "0x" + bytes(signed.signature).hex()})
print(json.dumps(signatures, indent="\t"))
