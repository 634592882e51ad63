from django.contrib.postgres.operations import CreateExtension
from django.db import migrations, models

from cknn_django import CknnIndex, CVectorField


class Migration(migrations.Migration):
    initial = True

    # makemigrations writes the middle two.  Add the first and the last yourself.
    operations = [
        CreateExtension("cknn"),
        migrations.CreateModel(
            name="Fruit",
            fields=[
                ("id", models.AutoField(primary_key=True, serialize=False)),
                ("features", CVectorField(dims=3)),
                ("kind", models.TextField(null=True)),
            ],
            options={"db_table": "fruit"},
        ),
        migrations.AddIndex("fruit", CknnIndex(fields=["features"], name="fruit_nearest")),
        migrations.RunSQL(
            """SELECT cknn_create_model('fruit_kind', 'classification', 'fruit', 'features', 'kind',
                                        k => 3)""",
            reverse_sql="SELECT cknn_drop_model('fruit_kind')",
        ),
    ]
