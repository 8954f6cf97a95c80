from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest, JsonResponse
from django.urls import path
from django.views.decorators.http import require_POST

from signup.tasks import send_welcome


@require_POST
@transaction.atomic
def sign_up(request: HttpRequest) -> JsonResponse:
    user = User.objects.create_user(request.POST["name"], request.POST["email"])
    send_welcome.enqueue(user.pk)  # it goes after the commit, so the worker finds the user
    return JsonResponse({"id": user.pk}, status=201)


urlpatterns = [path("sign-up", sign_up)]
