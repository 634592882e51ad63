"""Usage: python predict_sqlalchemy.py postgresql+psycopg://HOST/DATABASE.  See docs/clients.md."""

import sys

from sqlalchemy import Float, Index, create_engine, func, literal, select, text
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from cknn_sqlalchemy import CVector


class Base(DeclarativeBase):
    pass


class Fruit(Base):
    __tablename__ = "fruit"
    __table_args__ = (Index("fruit_nearest", "features", postgresql_using="cknn"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    features: Mapped[list[float]] = mapped_column(CVector(3))
    kind: Mapped[str | None]


def migrate(session: Session) -> None:
    session.execute(text("CREATE EXTENSION IF NOT EXISTS cknn"))
    Base.metadata.create_all(session.connection())
    session.execute(text("""
        SELECT cknn_create_model('fruit_kind', 'classification', 'fruit', 'features', 'kind',
                                 k => 3)"""))


def main(url: str) -> None:
    with Session(create_engine(url)) as session, session.begin():
        migrate(session)
        session.add_all([
            Fruit(features=[7, 7.25, 0.75], kind="apple"),
            Fruit(features=[7.5, 7.5, 0.75], kind="apple"),
            Fruit(features=[6, 8, 0.25], kind="lemon"),
            Fruit(features=[6, 8.5, 0.25], kind="lemon"),
        ])
        session.flush()

        query = literal([6.1, 8.0, 0.3], CVector())
        print(session.scalar(select(func.cknn_predict_label("fruit_kind", query))))
        distance = Fruit.features.op("<->", return_type=Float)(query)
        print(session.scalar(select(Fruit.features).order_by(distance).limit(1)))


if __name__ == "__main__":
    main(sys.argv[1])
