"""A shop's background work. Run it from this folder with `workqueue worker shop:wq`."""

import os
import smtplib
from decimal import Decimal
from email.message import EmailMessage
from pathlib import Path

import httpx
from fpdf import FPDF
from PIL import Image, UnidentifiedImageError
from pydantic import BaseModel

from workqueue import Retry, SkipRetry, TaskHandle, WorkQueue, current_task

wq = WorkQueue()
http = httpx.AsyncClient()
wq.on_stop(http.aclose)


class Order(BaseModel):
    id: int
    email: str
    prices: dict[str, Decimal]


def place_order(order: Order) -> TaskHandle[None]:
    invoice = make_invoice.enqueue(order)
    return mail_invoice.options(depends_on=[invoice]).enqueue(order.email)


@wq.task
def make_invoice(order: Order) -> Path:
    pdf = FPDF()
    pdf.add_page()
    pdf.set_font("Helvetica")
    for name, price in [*order.prices.items(), ("Total", sum(order.prices.values()))]:
        pdf.cell(text=f"{name}: {price}", new_x="LMARGIN", new_y="NEXT")
    path = Path(f"invoice-{order.id}.pdf").resolve()
    path.write_bytes(pdf.output())
    return path


@wq.task(queue="high", timeout=60)
def mail_invoice(to: str) -> None:
    invoice = Path(current_task().parents[0])
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = "shop@example.com", to, "Your invoice"
    message.set_content("Thank you for your order.")
    message.add_attachment(
        invoice.read_bytes(), maintype="application", subtype="pdf", filename=invoice.name
    )
    with smtplib.SMTP(os.environ.get("SMTP_SERVER", "localhost:1025"), timeout=30) as smtp:
        smtp.send_message(message)


@wq.task(process=True, timeout=30)
def make_thumbnail(photo: Path, size: int = 128) -> Path:
    thumbnail = photo.with_name(f"{photo.stem}-{size}.png")
    try:
        with Image.open(photo) as image:
            image.thumbnail((size, size))
            image.save(thumbnail)
    except UnidentifiedImageError as error:
        raise SkipRetry(f"{photo.name} is not an image") from error
    return thumbnail


@wq.task(timeout=30, rate_limit="10/s")
async def notify_warehouse(order_id: int) -> int:
    # A task may run twice, so the warehouse gets a key to tell a repeat by.
    headers = {"Idempotency-Key": current_task().id}
    reply = await http.post(os.environ["WAREHOUSE_URL"], json={"order": order_id}, headers=headers)
    if reply.status_code == 429:
        wait = reply.headers.get("Retry-After", "")
        raise Retry(
            "the warehouse is busy", delay=int(wait) if wait.isdecimal() else 5, count=False
        )
    return reply.raise_for_status().status_code
