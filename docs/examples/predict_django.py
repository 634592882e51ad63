"""Usage: python predict_django.py HOST DATABASE.  See docs/clients.md."""

import sys

import django
from django.conf import settings
from django.core.management import call_command
from django.db import connection

from cknn_django import Distance


def configure(host: str, database: str) -> None:
    """Stands in for a project's settings.py."""
    server = {"ENGINE": "django.db.backends.postgresql", "HOST": host, "NAME": database}
    settings.configure(
        DATABASES={"default": server}, INSTALLED_APPS=["django.contrib.postgres", "fruit"]
    )
    django.setup()


def main() -> None:
    from fruit.models import Fruit  # a model cannot be imported before django.setup()

    call_command("migrate", verbosity=0)
    Fruit.objects.bulk_create([
        Fruit(features=[7, 7.25, 0.75], kind="apple"),
        Fruit(features=[7.5, 7.5, 0.75], kind="apple"),
        Fruit(features=[6, 8, 0.25], kind="lemon"),
        Fruit(features=[6, 8.5, 0.25], kind="lemon"),
    ])

    query = [6.1, 8.0, 0.3]
    with connection.cursor() as cursor:
        cursor.execute("SELECT cknn_predict_label('fruit_kind', %s::float8[])", [query])
        print(cursor.fetchone()[0])
    print(Fruit.objects.order_by(Distance("features", query))[0].features)


if __name__ == "__main__":
    configure(*sys.argv[1:])
    main()
