"""Published models, their ports, and labelled photographs to judge those on."""
