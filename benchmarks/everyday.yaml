# Sixty good messages of the kinds that any mailbox gets, twelve in each of five languages.
# They were written and labelled by a language model, for this project. They are a test of mail that
# is unlike a site's lessons, so report their scores and never tune on them.
#
# `form` is how the message was sent, which benchmarks/everyday.py turns into fields and parts:
#   desktop, webmail  by a person          service, bulk  in HTML, by a firm or through its mailer
#   system            in plain text, by a program
- {form: service, from: Account Security <no-reply@accounts.example.com>, subject: 482913 is your sign-in code,
   text: "Your sign-in code is 482913.\nEnter it in the window where you began to sign in. It expires in 10 minutes.\nIf you did not ask for a code, you can ignore this email. Never share it with anyone."}
- {form: bulk, from: Notebook App <support@notebook.example>, subject: Reset your password, link: "Reset password|app.notebook.example/reset?token=9fK2xQ7LmW",
   text: "Hello,\nWe received a request to reset the password for your account. Click the button below to choose a new one. The link is valid for one hour.\nIf this wasn't you, no action is needed and your password stays the same."}
- {form: desktop, from: Accounts Receivable <accounts@fasteners.example>, subject: Invoice 20418 for your order PO-7731, file: Invoice-20418.pdf,
   text: "Good morning,\nPlease find attached invoice 20418 for the brackets delivered on 12 March. The total is $1,284.50, payable within 30 days to the usual account.\nThank you for your business.\nAccounts Receivable"}
- {form: webmail, from: allotment.plot14@mail.example.net, subject: "Saturday?",
   text: "Are you still up for Saturday? Forecast says dry until about three. I'll bring the fork and the flask if you bring the seed potatoes."}
- {form: system, from: Help Desk <helpdesk@hosting.example>, subject: "Re: [Ticket #58211] Backup job fails since Tuesday", link: "View the ticket|support.hosting.example/tickets/58211",
   text: "Your ticket has been updated.\nThe job stopped because the volume was full. We have added 50 GB and run it again, and it finished without errors. Reply to this message if you need anything else; otherwise the ticket will close in three days."}
- {form: bulk, from: Rail Tickets <bookings@rail.example>, subject: "Your booking confirmation: ref. KQ7T2M", link: "Manage booking|www.rail.example/bookings/KQ7T2M", file: eticket-KQ7T2M.pdf,
   text: "Thanks for booking with us.\nOutward: Friday 18 April, York 08:32 to Edinburgh 11:05, coach C, seat 41.\nTotal paid: £46.80 by card ending 4417.\nYour e-ticket is attached. Show it on your phone or print it before you travel."}
- {form: service, from: Parcel Service <tracking@parcels.example>, subject: Your parcel will arrive today, link: "Track your parcel|track.parcels.example/00340434161094",
   text: "Your parcel 00340434161094 is out for delivery and should reach you between 13:10 and 14:10.\nNot at home? You can choose a safe place or a neighbour until the driver is five stops away."}
- {form: system, from: Dental Practice <reception@dental.example>, subject: Appointment reminder,
   text: "This is a reminder of your check-up on Tuesday 6 May at 9:40.\nIf you cannot come, please ring reception at least 24 hours before, so that we can offer the time to someone else."}
- {form: service, from: Savings Bank <statements@bank.example>, subject: Your March statement is ready,
   text: "Dear customer,\nThe statement for your account ending 0932 is now available in online banking and in the app.\nWe will never ask for your PIN or password by email. Please do not reply, as this mailbox is not monitored."}
- {form: desktop, from: School Office <office@primary.example>, subject: "Re: Museum trip on the 22nd",
   text: "Yes, a packed lunch is fine, and the coach should be back by 3.15. We have the signed form, so there is nothing else to do.\nKind regards,\nSchool Office\n> Does she need to bring lunch, and what time do they get back?"}
- {form: bulk, from: Cloud Billing <billing@cloud.example>, subject: "Receipt #2291-0457", link: "Download receipt|billing.cloud.example/receipts/2291-0457",
   text: "Amount paid: $24.00\nDate paid: April 1\nPayment method: Visa 4242\nStandard plan, 2 seats, April 1 to May 1.\nYour subscription renews automatically. Questions? Visit our help center."}
- {form: webmail, from: Choir Secretary <choir.secretary@mail.example.net>, subject: photos, file: IMG_2041.jpg,
   text: "Here's the one from the concert that you asked for. More to follow!\nSent from my phone"}

- {form: service, from: Kundenkonto <noreply@konto.example>, subject: Ihr Bestätigungscode lautet 730164,
   text: "Guten Tag,\nIhr Bestätigungscode lautet 730164. Er ist 15 Minuten gültig.\nFalls Sie die Anmeldung nicht selbst veranlasst haben, ändern Sie bitte Ihr Passwort."}
- {form: bulk, from: Buchladen <service@buchladen.example>, subject: Passwort zurücksetzen, link: "Neues Passwort festlegen|www.buchladen.example/konto/passwort?t=Zq81nVb0",
   text: "Hallo,\nSie möchten Ihr Passwort zurücksetzen? Über die Schaltfläche unten können Sie ein neues vergeben. Der Link gilt 24 Stunden.\nWenn die Anfrage nicht von Ihnen stammt, können Sie diese E-Mail löschen."}
- {form: desktop, from: Buchhaltung <buchhaltung@elektrobau.example>, subject: Rechnung Nr. 2025-0387, file: RE-2025-0387.pdf,
   text: "Sehr geehrte Damen und Herren,\nanbei erhalten Sie unsere Rechnung über 642,60 € für die Prüfung der Anlage. Bitte überweisen Sie den Betrag bis zum 30. April unter Angabe der Rechnungsnummer.\nMit freundlichen Grüßen\nBuchhaltung"}
- {form: webmail, from: wg.dritter.stock@post.example.net, subject: Schlüssel,
   text: "Hallo, der Kellerschlüssel liegt jetzt wieder in der Küchenschublade. Ich komme heute erst spät, wartet nicht mit dem Essen. Bis dann!"}
- {form: system, from: IT-Service <servicedesk@hochschule.example>, subject: "AW: [Ticket#4410932] VPN bricht ab",
   text: "Guten Tag,\nvielen Dank für das Protokoll. Ursache ist ein abgelaufenes Zertifikat. Bitte installieren Sie das neue Profil aus dem Portal und melden Sie sich, falls der Fehler weiter auftritt.\nIhr IT-Service"}
- {form: bulk, from: Stadttheater Kasse <karten@theater.example>, subject: Ihre Karten für den 9. Mai, file: Karten.pdf, link: "Anfahrt|www.theater.example/besuch/anfahrt",
   text: "Vielen Dank für Ihre Bestellung.\n2 Karten, Parkett links, Reihe 7, Plätze 12 und 13. Beginn 19:30 Uhr, Einlass ab 19 Uhr.\nGesamtbetrag: 58,00 €. Die Karten gelten am Vorstellungstag auch als Fahrschein."}
- {form: service, from: Versandhaus <versand@haushalt.example>, subject: Ihre Bestellung 305-118842 ist unterwegs, link: "Sendung verfolgen|www.haushalt.example/sendung/305-118842",
   text: "Gute Nachrichten: Wir haben Ihr Paket heute an den Zusteller übergeben.\n1 x Wasserkocher, Edelstahl, 34,99 €\nVoraussichtliche Lieferung: Donnerstag. Sie können die Ware innerhalb von 30 Tagen kostenlos zurückgeben."}
- {form: system, from: Bürgeramt <termine@stadt.example>, subject: Terminbestätigung, link: "Termin absagen|termine.stadt.example/absage/771204",
   text: "Ihr Termin wurde gebucht: Montag, 12. Mai, 10:20 Uhr, Schalter 4. Vorgangsnummer 771204.\nBitte bringen Sie Ihren bisherigen Ausweis und ein aktuelles Passfoto mit."}
- {form: service, from: Stadtwerke <kundenservice@stadtwerke.example>, subject: Bitte teilen Sie uns Ihren Zählerstand mit, link: "Zählerstand eingeben|portal.stadtwerke.example/ablesung",
   text: "Sehr geehrte Kundin, sehr geehrter Kunde,\nfür Ihre Jahresabrechnung benötigen wir bis zum 15. Mai den Stand Ihres Stromzählers. Ohne Ihre Angabe müssen wir den Verbrauch schätzen."}
- {form: desktop, from: Hausverwaltung <buero@hausverwaltung.example>, subject: "AW: Heizung im Bad",
   text: "Guten Tag,\nder Monteur kommt am Mittwoch zwischen 8 und 10 Uhr. Passt das bei Ihnen?\nViele Grüße\n> Der Heizkörper im Bad bleibt seit dem Wochenende kalt."}
- {form: bulk, from: Mobilfunk <rechnung@mobilfunk.example>, subject: Ihre Rechnung für April ist da, link: "Zur Rechnung|mein.mobilfunk.example/rechnungen",
   text: "Guten Tag,\nIhre aktuelle Rechnung beträgt 19,99 €. Wir buchen den Betrag am 8. Mai von Ihrem Konto ab. Sie müssen nichts weiter tun."}
- {form: webmail, from: Lauftreff <lauftreff@post.example.net>, subject: Strecke für Sonntag, file: runde-am-see.gpx,
   text: "Hallo zusammen,\ndie Brücke ist gesperrt, deshalb laufen wir diesmal andersherum um den See. Treffpunkt wie immer um neun am Parkplatz. Danach gibt es Kuchen."}

- {form: service, from: Verificación <no-responder@cuentas.example>, subject: Tu código de verificación,
   text: "Tu código es 915207.\nIntrodúcelo para confirmar que eres tú. Caduca en cinco minutos.\nSi no lo has solicitado, ignora este mensaje."}
- {form: bulk, from: Aula Virtual <soporte@aula.example>, subject: Restablece tu contraseña, link: "Cambiar contraseña|campus.aula.example/clave?k=h72Lp0sD",
   text: "Hola:\nHemos recibido una solicitud para cambiar la contraseña de tu cuenta. Haz clic en el botón para crear una nueva. El enlace solo puede usarse una vez."}
- {form: desktop, from: Administración <administracion@imprenta.example>, subject: Factura F-0912 de marzo, file: F-0912.pdf,
   text: "Buenos días:\nLes adjuntamos la factura de los catálogos, por un importe de 871,20 € con IVA incluido. El vencimiento es a 30 días, por transferencia.\nUn saludo,\nAdministración"}
- {form: webmail, from: casa.del.pueblo@correo.example.net, subject: comida del domingo,
   text: "¡Hola! Al final seremos ocho. ¿Puedes traer el pan y algo de postre? Nosotros llegamos el sábado por la tarde para abrir la casa. Un beso."}
- {form: system, from: Soporte Técnico <soporte@fibra.example>, subject: "Re: [Incidencia 30477] Sin conexión",
   text: "Estimado cliente:\nLa avería de su zona ha quedado resuelta a las 16:20. Si sigue sin servicio, apague el router durante un minuto y responda a este correo.\nDisculpe las molestias."}
- {form: bulk, from: Líneas Aéreas <reservas@vuelos.example>, subject: Tu tarjeta de embarque a Sevilla, file: embarque.pdf, link: "Ver mi reserva|www.vuelos.example/reserva/M4XR8B",
   text: "Ya tienes tu tarjeta de embarque.\nLocalizador M4XR8B. Salida de Bilbao el 3 de junio a las 07:15, asiento 18A.\nLa puerta cierra 20 minutos antes. Recuerda llevar tu documento de identidad."}
- {form: service, from: Tienda de Deportes <pedidos@deportes.example>, subject: Hemos recibido tu pedido 884120, link: "Ver pedido|www.deportes.example/pedidos/884120",
   text: "¡Gracias por tu compra!\nBotas de montaña, talla 41: 79,95 €\nEnvío: gratis\nTe avisaremos cuando el pedido salga del almacén."}
- {form: system, from: Centro de Salud <citas@salud.example>, subject: Recordatorio de cita,
   text: "Le recordamos su cita para análisis el jueves 15 de mayo a las 8:30, en la sala 2. Debe acudir en ayunas y con su tarjeta sanitaria.\nNo responda a este mensaje."}
- {form: service, from: Caja de Ahorros <avisos@caja.example>, subject: Ha recibido una transferencia,
   text: "Le informamos de que se ha abonado una transferencia de 350,00 € en su cuenta terminada en 6120.\nConcepto: alquiler del garaje.\nPuede consultar el detalle en la aplicación. Nunca le pediremos sus claves por correo."}
- {form: desktop, from: Recursos Humanos <personal@conservas.example>, subject: "RE: Vacaciones de agosto",
   text: "Hola:\nAprobadas del 4 al 22. Solo falta que las apuntes en el calendario del equipo.\nSaludos\n> ¿Habría problema en coger las tres primeras semanas?"}
- {form: bulk, from: Biblioteca Municipal <avisos@biblioteca.example>, subject: Su reserva ya está disponible, link: "Mi cuenta|catalogo.biblioteca.example/cuenta",
   text: "El libro que reservó le espera en el mostrador de préstamo hasta el día 20.\nAbrimos de lunes a viernes, de 9 a 21 h, y los sábados por la mañana."}
- {form: webmail, from: Comunidad de Vecinos <comunidad.portal3@correo.example.net>, subject: Acta de la reunión, file: acta-abril.docx,
   text: "Buenas tardes a todos:\nOs mando el acta. Se aprobó pintar la escalera y pedir otros dos presupuestos para el ascensor. Si veis algún error, decídmelo esta semana."}

- {form: service, from: Espace client <ne-pas-repondre@espace.example>, subject: Votre code de connexion,
   text: "Bonjour,\nVoici votre code à usage unique : 604378. Il est valable 10 minutes.\nSi vous n'êtes pas à l'origine de cette demande, contactez notre service client."}
- {form: bulk, from: Covoiturage <bonjour@trajets.example>, subject: Confirmez votre adresse e-mail, link: "Confirmer mon adresse|www.trajets.example/confirmer/c81Tn4",
   text: "Bienvenue !\nIl ne reste qu'une étape pour activer votre compte : cliquez sur le bouton ci-dessous. Ce lien expire dans 48 heures."}
- {form: desktop, from: Comptabilité <compta@menuiserie.example>, subject: Facture n° 25-164, file: facture_25-164.pdf,
   text: "Bonjour,\nVeuillez trouver ci-joint la facture de solde pour la pose des fenêtres, soit 2 130,00 € TTC, acompte déduit. Règlement par virement à réception.\nCordialement,\nLe service comptable"}
- {form: webmail, from: voisins.du.5@courriel.example.net, subject: le chat,
   text: "Coucou, tout va bien ici, le chat mange comme quatre et j'ai arrosé les tomates. Le courrier est sur la table. Profitez bien de la mer !"}
- {form: system, from: Assistance <assistance@logiciel.example>, subject: "Re: [Demande 12873] Export impossible", link: "Suivre la demande|aide.logiciel.example/demandes/12873",
   text: "Bonjour,\nNous avons reproduit le problème : il survient lorsque le nom du dossier contient une barre oblique. Un correctif sera déployé jeudi. D'ici là, il suffit de renommer le dossier."}
- {form: bulk, from: Billetterie du musée <billets@musee.example>, subject: Vos billets pour le 17 mai, file: billets.pdf, link: "Préparer ma visite|www.musee.example/visite",
   text: "Merci pour votre commande n° 559031.\n2 entrées plein tarif, créneau de 14 h 30. Total : 28,00 €.\nPrésentez vos billets à l'entrée, imprimés ou sur votre téléphone. Les valises ne sont pas admises."}
- {form: service, from: Point Relais <suivi@colis.example>, subject: Votre colis vous attend, link: "Horaires du relais|www.colis.example/relais/20417",
   text: "Votre colis 6A1842057731 est disponible dans votre point relais jusqu'au 24 avril.\nMunissez-vous d'une pièce d'identité et du code de retrait 8841."}
- {form: system, from: Garage du Centre <atelier@garage.example>, subject: Rappel de rendez-vous,
   text: "Nous vous attendons demain à 8 h 15 pour la révision de votre véhicule. Pensez à apporter la carte grise et le carnet d'entretien.\nEn cas d'empêchement, merci de nous prévenir."}
- {form: service, from: Mutuelle <remboursements@mutuelle.example>, subject: Un remboursement a été effectué, link: "Voir le décompte|adherent.mutuelle.example/decomptes",
   text: "Bonjour,\nNous avons versé 37,50 € sur votre compte pour vos soins du 2 avril. Le virement apparaîtra sous trois jours ouvrés.\nLe détail figure dans votre espace adhérent."}
- {form: desktop, from: Secrétariat <secretariat@conservatoire.example>, subject: "RE: Inscription en solfège",
   text: "Bonjour,\nIl reste des places le mercredi à 17 h. Je vous en garde une jusqu'à vendredi.\nBien à vous\n> Serait-il possible de changer de groupe à la rentrée ?"}
- {form: bulk, from: Hôtel du Port <reservation@hotel.example>, subject: Votre réservation est confirmée, link: "Modifier ou annuler|reservation.hotel.example/r/740215",
   text: "Nous avons le plaisir de confirmer votre séjour du 6 au 8 juin : une chambre double, petit déjeuner compris, 196 € à régler sur place.\nArrivée à partir de 15 h. Annulation gratuite jusqu'au 4 juin."}
- {form: webmail, from: Club de lecture <club.lecture@courriel.example.net>, subject: Prochaine séance, file: liste.odt,
   text: "Bonsoir à toutes et à tous,\nOn se retrouve le 13 à la médiathèque, salle du haut. Je joins la liste des titres proposés pour l'été : dites-moi vos deux préférés."}

- {form: service, from: アカウント窓口 <no-reply@id.example>, subject: 認証コードのお知らせ,
   text: "認証コード：258841\nログイン画面に上記のコードを入力してください。有効期限は10分です。\nお心当たりがない場合は、このメールを破棄してください。"}
- {form: bulk, from: 写真プリント <info@print.example>, subject: パスワード再設定のご案内, link: "パスワードを再設定する|www.print.example/reset/u7Gd20aa",
   text: "いつもご利用いただきありがとうございます。\nパスワード再設定のお申し込みを受け付けました。24時間以内に下のボタンからお手続きください。"}
- {form: desktop, from: 経理部 <keiri@seisakusho.example>, subject: 4月分請求書送付の件, file: seikyusho_202504.pdf,
   text: "ご担当者様\nいつもお世話になっております。\n4月分の請求書を添付いたします。金額は税込132,000円、お支払期限は5月末日です。\nご確認のほどよろしくお願いいたします。"}
- {form: webmail, from: yamanobori.kai@mail.example.net, subject: 明日の集合時間,
   text: "明日は7時半に駅の南口でいいかな。午後から雨らしいので、雨具を忘れずに。お弁当はこちらで用意します。"}
- {form: system, from: サポートセンター <support@server.example>, subject: "Re: [受付番号 66102] メールが送信できません",
   text: "お問い合わせありがとうございます。\n設定を確認したところ、送信ポートが25番になっておりました。587番に変更のうえ、再度お試しください。\n解決しない場合は、このメールにご返信ください。"}
- {form: bulk, from: 高速バス予約 <yoyaku@bus.example>, subject: ご予約完了のお知らせ, link: "予約内容の確認|www.bus.example/yoyaku/390217",
   text: "ご予約を承りました。\n予約番号：390217\n5月3日 新宿 8:05発 松本 11:23着 座席 6A\n運賃：4,200円（決済済み）\nご乗車の際にこの画面を乗務員にお見せください。"}
- {form: service, from: 文具店 <order@bungu.example>, subject: 商品を発送しました, link: "配送状況を見る|www.bungu.example/orders/51877",
   text: "ご注文の商品を本日発送いたしました。\n方眼ノート 5冊 1,650円\nお問い合わせ番号：4410-2287-9035\nお届けは明後日の午前中を予定しております。"}
- {form: system, from: 眼科クリニック <uketsuke@ganka.example>, subject: ご予約前日のお知らせ,
   text: "明日10時30分に診察のご予約をいただいております。保険証と、お使いの眼鏡をお持ちください。\nこのメールは送信専用です。"}
- {form: service, from: ガス料金のお知らせ <ryokin@gas.example>, subject: 今月のご請求額が確定しました, link: "明細を見る|my.gas.example/meisai",
   text: "4月分のガス料金は4,873円、ご使用量は21立方メートルでした。\n5月12日にご登録の口座から振り替えます。"}
- {form: desktop, from: 総務課 <soumu@shoji.example>, subject: "Re: 会議室の変更について",
   text: "お疲れさまです。\n木曜14時から第2会議室を押さえました。プロジェクターも使えます。\n> 人数が増えたので、広い部屋に変更できますか。"}
- {form: bulk, from: 市立図書館 <oshirase@toshokan.example>, subject: 返却期限が近づいています, link: "貸出を延長する|opac.toshokan.example/mypage",
   text: "貸出中の資料2点の返却期限は4月26日です。\n次の予約がない資料は、1回に限り2週間延長できます。"}
- {form: webmail, from: 町内会 <chonaikai.3chome@mail.example.net>, subject: 清掃当番表, file: touban.xlsx,
   text: "皆さま\n今年度の当番表をお送りします。都合の悪い週がありましたら、今月中にお知らせください。よろしくお願いします。"}
