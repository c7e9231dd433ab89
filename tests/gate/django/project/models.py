from django.contrib.auth.models import AbstractBaseUser, PermissionsMixin
from django.db import models


class Officer(AbstractBaseUser, PermissionsMixin):
    """A user model with no `username`."""

    email = models.EmailField(unique=True)
    is_staff = models.BooleanField(default=True)

    USERNAME_FIELD = "email"
