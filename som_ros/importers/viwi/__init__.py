"""ViWi's still frames and ray tracing, as drives past a roadside unit (MMFF-Net V-A)."""
