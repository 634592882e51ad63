from django.db import models

from cknn_django import CknnIndex, CVectorField


class Fruit(models.Model):
    id = models.AutoField(primary_key=True)
    features = CVectorField(dims=3)
    kind = models.TextField(null=True)

    class Meta:
        db_table = "fruit"
        indexes = [CknnIndex(fields=["features"], name="fruit_nearest")]
