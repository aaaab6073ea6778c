"""Self-supervised algorithms."""

from mmsynssl.models.selfsup.multi_task import MultiTaskSSL

__all__ = ['MultiTaskSSL']
