"""The search for the few layers to keep in fp32."""
